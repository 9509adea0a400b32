const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

root.dataset.theme = localStorage.getItem("theme") ?? "";

/** Departs from the system's theme, or goes back to following it. */
export function toggleTheme() {
  root.dataset.theme = root.dataset.theme ? "" : systemIsDark.matches ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}
