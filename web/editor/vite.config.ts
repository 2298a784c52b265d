import { defineConfig } from "vite";

// The bundle is committed, so its files keep their names from one build to the next.
export default defineConfig({
  base: "./",
  build: {
    outDir: "../page/bundle",
    emptyOutDir: true,
    target: "es2024",
    cssTarget: ["chrome123", "firefox135", "safari18.4"],
    chunkSizeWarningLimit: 700,
    modulePreload: false,
    license: { fileName: "assets/licenses.txt" },
    rolldownOptions: {
      checks: { moduleLevelDirective: false },
      output: { entryFileNames: "assets/editor.js", assetFileNames: "assets/[name][extname]" },
    },
  },
});
