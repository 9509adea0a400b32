import { Component, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

const LONGEST = 50_000; // parsing more would freeze the page
const plugins = [remarkGfm];

/** Only a whole web or mail address is a link, so none leads back into this server. Its title shows where. */
export function Link({ href = "", children }: { href?: string | undefined; children?: ReactNode }) {
  const isOutside = /^(https?:\/\/|mailto:)/i.test(href) && !href.startsWith(location.origin);
  return isOutside ? (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  ) : (
    children
  );
}

const Heading = ({ children }: { children?: ReactNode }) => (
  <p>
    <strong>{children}</strong>
  </p>
);

const components: Components = {
  a: Link,
  // Loading an image would send its address, and whatever a model had put in it, to its host.
  img: ({ src, alt }) => <Link href={src}>Image: {alt || src}</Link>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  ...Object.fromEntries(["h1", "h2", "h3", "h4", "h5", "h6"].map((tag) => [tag, Heading])),
};

/** HTML in it stays text. So does the whole, if it is nested too deeply to parse. */
export class Markdown extends Component<{ text: string }, { hasFailed: boolean }> {
  override state = { hasFailed: false };

  static getDerivedStateFromError = () => ({ hasFailed: true });

  override render() {
    const { text } = this.props;
    const isPlain = this.state.hasFailed || text.length > LONGEST || /^\s*[{[]\s*["{]/.test(text); // or JSON
    return (
      <div className={isPlain ? "said" : "said markdown"} dir="auto">
        {isPlain ? (
          text
        ) : (
          <ReactMarkdown remarkPlugins={plugins} components={components}>
            {text}
          </ReactMarkdown>
        )}
      </div>
    );
  }
}
