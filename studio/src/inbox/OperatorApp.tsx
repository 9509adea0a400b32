import { KeyRound, LogOut, SunMoon } from "lucide-react";
import { type SubmitEvent, useState } from "react";
import useSWR from "swr";
import { keepToken, Refused } from "../api";
import { toggleTheme } from "../shell/theme";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Waiting } from "../ui/Placeholder";
import { Count } from "./Count";
import { Inbox } from "./Inbox";

function signOut() {
  sessionStorage.clear();
  location.replace(location.pathname);
}

/** The page of `tasuki serve --inbox`. A cookie may have signed its reader in already. If not, it asks for a token. */
export function OperatorApp() {
  const { data: operator, error, mutate } = useSWR<{ name: string }, Error>("operator");
  const isRefused = error instanceof Refused && [401, 403].includes(error.status);
  const isIn = operator && !isRefused;
  return (
    <>
      <header className="header served">
        <div className="row">
          <img src="icon.svg" alt="" width={22} height={22} />
          <h1>Tasuki Inbox</h1>
          {isIn && <Count />}
        </div>
        <div className="row end">
          {isIn && operator.name && <span className="muted saving">Signed in as {operator.name}</span>}
          {isIn && sessionStorage.getItem("token") && (
            <IconButton icon={LogOut} label="Sign out" onClick={signOut} />
          )}
          <IconButton icon={SunMoon} label="Switch between light and dark" onClick={toggleTheme} />
        </div>
      </header>
      <main>
        {isIn ? (
          <Inbox />
        ) : isRefused ? (
          <SignIn error={error} retry={mutate} />
        ) : (
          <Waiting what="the inbox" error={error?.message} />
        )}
      </main>
    </>
  );
}

function SignIn({ error, retry }: { error: Refused; retry: () => Promise<unknown> }) {
  const [hasTried, setTried] = useState(false);

  async function onSubmit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    keepToken(`${new FormData(event.currentTarget).get("token")}`.trim());
    await retry();
    setTried(true);
  }

  const problem = error.status === 403 ? error.message : hasTried && "The server did not accept that token.";
  return (
    <form className="sign-in stack" data-keeps-focus onSubmit={onSubmit}>
      <KeyRound />
      <h2>Sign in as an operator</h2>
      <label className="labelled">
        Token
        <input name="token" type="password" autoComplete="current-password" pattern="[ -~]+" required />
      </label>
      <button type="submit" className="button primary">
        Sign in
      </button>
      <div role="alert">{problem && <Notice severity="error">{problem}</Notice>}</div>
    </form>
  );
}
