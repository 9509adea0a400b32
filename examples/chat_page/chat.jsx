import { useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from "ai";
import { useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";

const server = import.meta.env.VITE_SERVER ?? "http://localhost:8000";
const transport = new DefaultChatTransport({ api: `${server}/ai-sdk` });

const STATES = {
  "input-available": "Running",
  "approval-requested": "Needs approval",
  "approval-responded": "Decided",
  "output-available": "Done",
  "output-denied": "Rejected",
  "output-error": "Failed",
};

function Chat() {
  const chat = useChat({
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const [text, setText] = useState("");
  const [editing, setEditing] = useState();
  const end = useRef();
  const isBusy = chat.status === "submitted" || chat.status === "streaming";

  useEffect(() => void end.current.scrollIntoView(), [chat.messages]);

  function send(event) {
    event.preventDefault();
    if (isBusy || !text.trim()) return;
    chat.sendMessage({ text, messageId: editing });
    setText("");
    setEditing(undefined);
  }

  function edit(message) {
    setText(message.parts[0].text);
    setEditing(message.id);
  }

  return (
    <main>
      <h1>Tea shop support</h1>
      <div role="log">
        {chat.messages.length === 0 && <p className="note">Try “Please refund order A-1001.”</p>}
        {chat.messages.map((message) => {
          const isLast = message.id === chat.messages.at(-1).id;
          return (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, index) => (
                <Part key={index} part={part} decide={isLast ? chat.addToolApprovalResponse : undefined} />
              ))}
              {!isBusy && message.role === "user" && (
                <button className="quiet" onClick={() => edit(message)}>Edit</button>
              )}
              {!isBusy && isLast && (
                <button className="quiet" onClick={() => chat.regenerate()}>Regenerate</button>
              )}
            </article>
          );
        })}
        {chat.error && <p role="alert">{chat.error.message}</p>}
        <div ref={end} />
      </div>
      <form onSubmit={send}>
        <input aria-label="Message" value={text} onChange={(event) => setText(event.target.value)} autoFocus />
        {isBusy ? (
          <button key="stop" type="button" onClick={chat.stop}>Stop</button>
        ) : (
          <button key="send" className="primary">{editing ? "Save" : "Send"}</button>
        )}
      </form>
    </main>
  );
}

function Part({ part, decide }) {
  if (isToolUIPart(part)) return <ToolCard part={part} decide={decide} />;
  switch (part.type) {
    case "text":
      return <p className="text">{part.text}</p>;
    case "data-handoff":
      return <p className="note">{part.data.from} handed over to {part.data.to}</p>;
    case "file":
      return <a className="card" href={part.url}>Download {part.providerMetadata.tasuki.name}</a>;
    default:
      return null;
  }
}

function ToolCard({ part, decide }) {
  const { approval } = part;
  const fields = Object.entries({ ...part.input, ...part.output });
  return (
    <section className="card" aria-label={getToolName(part)}>
      <header>
        <code>{getToolName(part)}</code>
        <span className={part.state}>{STATES[part.state]}</span>
      </header>
      <dl>
        {fields.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{String(value)}</dd>
          </div>
        ))}
      </dl>
      {part.state === "approval-requested" && decide && (
        <footer>
          <p>{approval.requestReason}</p>
          {approval.descriptor.mayApprove && (
            <button className="primary" onClick={() => decide({ id: approval.id, approved: true })}>Approve</button>
          )}
          <button onClick={() => decide({ id: approval.id, approved: false })}>Reject</button>
        </footer>
      )}
    </section>
  );
}

createRoot(document.getElementById("root")).render(<Chat />);
