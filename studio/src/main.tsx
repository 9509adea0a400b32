import { createRoot } from "react-dom/client";
import { SWRConfig } from "swr";
import { get, isServed } from "./api";
import { OperatorApp } from "./inbox/OperatorApp";
import { App } from "./shell/App";
import { keepFocus } from "./shell/focus";
import "./styles/index.css";

keepFocus();
if (isServed) document.title = "Tasuki Inbox";

createRoot(document.getElementById("root") as HTMLElement).render(
  <SWRConfig value={{ fetcher: get, shouldRetryOnError: false, dedupingInterval: 0 }}>
    {isServed ? <OperatorApp /> : <App />}
  </SWRConfig>,
);
