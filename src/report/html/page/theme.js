// Light or dark: as the system is, until the reader chooses.

function offerThemes(toggle) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const apply = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    fill(toggle, isDark ? "Light" : "Dark");
    toggle.setAttribute("aria-label", `Use the ${isDark ? "light" : "dark"} theme`);
  };
  apply(system.matches);
  system.addEventListener("change", () => apply(system.matches));
  toggle.addEventListener("click", () => apply(root.dataset.theme !== "dark"));
}
