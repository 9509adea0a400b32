import { createRoot } from "react-dom/client";
import { SWRConfig } from "swr";
import { get } from "./api";
import { App } from "./shell/App";
import { keepFocus } from "./shell/focus";
import "./styles/index.css";

keepFocus();

createRoot(document.getElementById("root") as HTMLElement).render(
  <SWRConfig value={{ fetcher: get, shouldRetryOnError: false, dedupingInterval: 0 }}>
    <App />
  </SWRConfig>,
);
