#!/usr/bin/env node
// Replaces this process with the executable from the platform's optional dependency.
import { createRequire } from "node:module";

// donegate's exit code for "no verdict". Node's default, 1, means "incomplete".
const EXIT_ERROR = 3;

const require = createRequire(import.meta.url);
const platformPackage = `@donegate/${process.platform}-${process.arch}`;

let executable;
try {
  executable = require.resolve(`${platformPackage}/bin/donegate`);
} catch {
  const remedy = Object.hasOwn(require("../package.json").optionalDependencies, platformPackage)
    ? "reinstall donegate with its optional dependencies"
    : "this platform has no prebuilt executable, so build donegate with Cargo";
  console.error(`donegate: the package ${platformPackage} is not installed; ${remedy}`);
  process.exit(EXIT_ERROR);
}
process.execve(executable, [executable, ...process.argv.slice(2)], process.env);
