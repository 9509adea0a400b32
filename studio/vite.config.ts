import { readFileSync } from "node:fs";
import { defineConfig, type Plugin } from "vite";

// Vite lists the licences of scripts, but not that of a font.
const fontLicense: Plugin = {
  name: "font-license",
  generateBundle() {
    const source = readFileSync("node_modules/@fontsource-variable/inter/LICENSE");
    this.emitFile({ type: "asset", fileName: "inter-license.txt", source });
  },
};

export default defineConfig({
  base: "./",
  plugins: [fontLicense],
  build: {
    outDir: "../src/tasuki/studio/static",
    emptyOutDir: true,
    target: ["chrome123", "firefox120", "safari17.5"], // the first with light-dark()
    license: { fileName: "licenses.md" },
    modulePreload: false,
    chunkSizeWarningLimit: 900,
    rolldownOptions: {
      checks: { moduleLevelDirective: false },
      // Names stay the same, and libraries stand apart, so a change to the page is a small commit.
      output: {
        entryFileNames: "studio.js",
        chunkFileNames: "[name].js",
        assetFileNames: "[name][extname]",
        codeSplitting: { groups: [{ name: "libraries", test: /node_modules.*\.m?js$/ }] },
      },
    },
  },
});
