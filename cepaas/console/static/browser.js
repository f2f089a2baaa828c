// Runs before anything is drawn: tells the server this browser's time zone, and applies its choice of light or dark.

document.cookie = `cepaas_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/console; samesite=lax`;

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("cepaas_theme") ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  window.Quasar?.Dark?.set(theme === "dark");
}

function switchTheme() {
  localStorage.setItem("cepaas_theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}

applyTheme();
systemIsDark.addEventListener("change", applyTheme);
addEventListener("DOMContentLoaded", applyTheme);
