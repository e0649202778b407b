// Resolves and loads ES modules, CommonJS modules and JSON.
//
// A module's name is `node:NAME`, `donegate`, the path of a frozen file, or `LIVE_PREFIX` and the
// path of a file that is read from the workspace.

import native, { loadLibrary } from './native.js';
import { LIVE_PREFIX, STUB_NAMES, addStubs, createError, exitUnsupported, exitWithError, toPath } from './errors.js';
import path, { workspacePaths } from './path.js';
import process, { discardRejections, exitWithException, state } from './process.js';

/** The library module and its export, for each built-in module. */
const BUILTINS = {
  __proto__: null,
  'node:assert': ['assert', 'default'],
  'node:assert/strict': ['assert', 'strict'],
  'node:buffer': ['buffer', 'default'],
  'node:console': ['console', 'default'],
  'node:fs': ['fs', 'default'],
  'node:fs/promises': ['fs', 'promises'],
  'node:module': ['modules', 'default'],
  'node:os': ['os', 'default'],
  'node:path': ['path', 'publicPath'],
  'node:path/posix': ['path', 'publicPath'],
  'node:process': ['process', 'default'],
  'node:url': ['url', 'default'],
  'node:util': ['util', 'default'],
  donegate: ['donegate', 'default'],
};
/** The same list is in `runner/core/src/script/javascript.rs`. */
const SUFFIXES = ['', '.js', '.json', '/index.js', '/index.json'];
/** The names that give a module its own location. */
const OWN_LOCATION = /__dirname|__filename|import\.meta|require\.resolve|module\.filename/;

const { script } = native.input;
const startDirectory = process.cwd();
const criteriaDirectory = path.resolve(native.input.directory);
const entryName = path.resolve(criteriaDirectory, script.entry);
/** @type {Map<string, string>} */
const frozenSources = new Map();
for (const name in script.files) {
  frozenSources.set(path.resolve(criteriaDirectory, name), script.files[name]);
}

/** @typedef {{ id: string, filename: string, exports: any, loaded: boolean }} CommonModule */
/** @type {Map<string, CommonModule | null>} `null` marks an ES module. */
const commonModules = new Map();

const isUnder = (directory, file) => `${file}/`.startsWith(path.join(directory, '/'));
// Any absolute path of such a script may be derived from that location.
const usesOwnLocation = () => frozenSources.values().some((source) => OWN_LOCATION.test(source));
const isFile = (file) => loadLibrary('fs').findStats(file)?.isFile();

/** @type {Native['hooks']['resolveModule']} */
export function resolveModule(specifier, importer) {
  const builtin = specifier in BUILTINS ? specifier : `node:${specifier}`;
  if (builtin in BUILTINS) return builtin;
  if (specifier.startsWith('file:')) specifier = loadLibrary('url').fileURLToPath(specifier);
  const isAbsolute = specifier[0] === '/';
  if (!isAbsolute && !/^\.\.?(\/|$)/.test(specifier)) exitUnsupported(`the module ${specifier}`);
  const target = path.resolve(path.dirname(toPath(importer)), specifier);
  const candidates = SUFFIXES.map((suffix) => target + suffix);
  // A computed path into the script's own directory must not load an unfrozen part of the check.
  const ownDirectory = path.dirname(entryName);
  const isOwnFile = isUnder(ownDirectory, target) && !isUnder(ownDirectory, startDirectory);
  const isLive = importer.startsWith(LIVE_PREFIX)
    || (isAbsolute && !isOwnFile && (workspacePaths.has(target) || !usesOwnLocation()));
  if (isLive) {
    const file = candidates.find(isFile);
    if (file) return LIVE_PREFIX + file;
  } else {
    const file = candidates.find((candidate) => frozenSources.has(candidate));
    if (file) return file;
    if (candidates.some(isFile)) {
      exitWithError(`${target} was not frozen with the script; import it by a literal relative path. To import the code under test, use path.resolve('src/x.js')`);
    }
  }
  const message = `Cannot find module '${specifier}' from ${toPath(importer)}`;
  throw createError(Error, 'MODULE_NOT_FOUND', message);
}

/** @param {string} name */
function readSource(name) {
  const source = frozenSources.get(name) ?? loadLibrary('fs').readFileSync(toPath(name), 'utf8');
  return source[0] === '\uFEFF' ? source.slice(1) : source;
}

/** Returns `undefined` for an ES module. As in Node.js, the syntax decides for a `.js` file. */
function compileCommonModule(name) {
  if (name.endsWith('.mjs')) return undefined;
  const source = readSource(name);
  if (name.endsWith('.json')) {
    return (exports, require, module) => {
      try {
        module.exports = JSON.parse(source);
      } catch (error) {
        throw new SyntaxError(`${toPath(name)}: ${error.message}`);
      }
    };
  }
  const body = source.startsWith('#!') ? `//${source.slice(2)}` : source;
  try {
    return native.evaluateScript(`(function(exports,require,module,__filename,__dirname){${body}\n})`, name);
  } catch (error) {
    if (name.endsWith('.cjs') || !/\b(import|export|await)\b/.test(source)) throw error;
    return undefined;
  }
}

/**
 * Runs a CommonJS, JSON or built-in module once. Returns `null` for an ES module.
 * @param {string} name
 */
function loadCommonModule(name) {
  if (name in BUILTINS) return { exports: loadLibrary(BUILTINS[name][0])[BUILTINS[name][1]] };
  if (commonModules.has(name)) return commonModules.get(name);
  const run = compileCommonModule(name);
  const filename = toPath(name);
  const module = run ? { id: filename, filename, exports: {}, loaded: false } : null;
  commonModules.set(name, module);
  if (!module) return null;
  try {
    run.call(module.exports, module.exports, createRequire(name), module, filename, path.dirname(filename));
  } catch (error) {
    commonModules.delete(name);
    throw error;
  }
  return Object.assign(module, { loaded: true });
}

/** @param {string} importer */
function createRequire(importer) {
  const require = (specifier) => {
    const name = resolveModule(specifier, importer);
    const module = loadCommonModule(name);
    if (module) return module.exports;
    const { promise, namespace } = native.importModule(name);
    const { state, value } = native.getPromiseState(promise);
    if (state === 'fulfilled') return namespace;
    if (state === 'pending') {
      throw createError(Error, 'ERR_REQUIRE_ASYNC_MODULE', `${toPath(name)} has a top-level await`);
    }
    discardRejections(value);
    throw value;
  };
  require.resolve = (specifier) => toPath(resolveModule(specifier, importer));
  require.main = commonModules.get(entryName) ?? undefined;
  return require;
}

/** @type {Native['hooks']['getModuleSource']} */
export function getModuleSource(name) {
  const module = loadCommonModule(name);
  if (!module) return readSource(name);
  const names = name.endsWith('.json') ? [] : Object.keys(Object(module.exports));
  let source = 'const { exports } = import.meta; export default exports;';
  if (name in BUILTINS) {
    const all = new Set([...names, ...(module.exports[STUB_NAMES] ?? [])]);
    return `${source} export const { ${[...all].join()} } = exports;`;
  }
  names.forEach((exportName, index) => {
    if (exportName === 'default') return;
    const literal = JSON.stringify(exportName);
    source += `const _${index} = exports[${literal}]; export { _${index} as ${literal} };`;
  });
  return source;
}

/** @type {Native['hooks']['initializeMeta']} */
export function initializeMeta(meta, name) {
  const module = loadCommonModule(name);
  if (module) return void Object.assign(meta, { exports: module.exports });
  const filename = toPath(name);
  const toUrl = (file) => loadLibrary('url').pathToFileURL(file).href;
  Object.defineProperty(meta, 'url', { get: () => toUrl(filename), enumerable: true });
  Object.assign(meta, {
    filename,
    dirname: path.dirname(filename),
    main: name === entryName,
    resolve: (specifier) => toUrl(toPath(resolveModule(specifier, name))),
  });
}

export function runEntry() {
  process.argv[1] = entryName;
  if (loadCommonModule(entryName)) return;
  const { promise } = native.importModule(entryName);
  state.isEntryPending = true;
  promise.then(() => (state.isEntryPending = false), exitWithException);
}

export default addStubs('module.', {
  createRequire(location) {
    const text = String(location);
    const file = text.startsWith('file:') ? loadLibrary('url').fileURLToPath(text) : text;
    return createRequire(frozenSources.has(file) ? file : LIVE_PREFIX + file);
  },
}, 'Module builtinModules findPackageJSON isBuiltin register registerHooks stripTypeScriptTypes');
