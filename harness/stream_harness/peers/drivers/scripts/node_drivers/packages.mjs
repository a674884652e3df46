// Finds an installed package, and its version.

import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";

/** The first of `specifiers` that the working directory has, or else the `problem`. */
export function findPackage(specifiers) {
  const problems = [];
  for (const specifier of specifiers) {
    let entry;
    try {
      // Node heeds the second argument only with --experimental-import-meta-resolve.
      entry = import.meta.resolve(specifier, pathToFileURL("./").href);
    } catch (error) {
      problems.push(error.code === "ERR_MODULE_NOT_FOUND" ? notInstalled(specifier) : error.message);
      continue;
    }
    return { entry, ...packageOf(entry) };
  }
  return { problem: problems.join("\n") };
}

function notInstalled(specifier) {
  const [name] = specifier.match(/^(@[^/]+\/)?[^/]+/);
  return `${name} is not installed in ${process.cwd()}: run \`npm install ${name}\` there.`;
}

/** `home` is the package's directory, which shows in a stack as a path or within a URL. */
function packageOf(entry) {
  const inStack = (folder) => (folder.href.includes("%") ? folder.href : fileURLToPath(folder));
  for (let home = new URL(".", entry); home.pathname !== "/"; home = new URL("..", home)) {
    const file = new URL("package.json", home);
    const { name, version } = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
    if (name && version) return { name, version, home: inStack(home) };
  }
  return { name: entry.split("/").at(-1), version: "unknown", home: inStack(new URL(".", entry)) };
}

export const isOlder = (version, other) => version.localeCompare(other, "en", { numeric: true }) < 0;
