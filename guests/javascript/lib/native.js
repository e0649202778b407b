// The functions of the Rust crate, which `native.d.ts` declares.

/** @type {Native} */
const { native } = globalThis;
delete globalThis.native;

export default native;

/**
 * Runs a module of this directory on first use, so that a script pays only for what it calls.
 * @param {string} name
 */
export function loadLibrary(name) {
  return (libraries[name] ??= native.importModule(`./${name}.js`).namespace);
}

const libraries = Object.create(null);
