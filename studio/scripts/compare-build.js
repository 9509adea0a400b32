// Fails unless the page that ships in the package is what its source builds.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { build, resolveConfig } from "vite";

const shipped = (await resolveConfig({}, "build", "production", "production")).build.outDir;
const fresh = "node_modules/.fresh-build";
await build({ logLevel: "warn", build: { outDir: fresh } });

const read = (folder) =>
  new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "base64")]));
const [before, after] = [read(shipped), read(fresh)];
const stale = [...new Set([...before.keys(), ...after.keys()])].filter(
  (name) => before.get(name) !== after.get(name),
);

if (stale.length) {
  console.error(`The built page differs from its source: ${stale.join(", ")}. Run: npm run build`);
  process.exit(1);
}
console.log("The built page matches its source.");
