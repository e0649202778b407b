// The `donegate` module, which `../donegate.d.ts` documents.

import native, { loadLibrary } from './native.js';
import { exitWithError, requireString } from './errors.js';
import path from './path.js';
import process, { state } from './process.js';

const workspace = path.resolve(native.env.PWD, native.input.workspace);
const ESCAPES = { t: '\t', n: '\n', r: '\r' };

function report(message, { path: file = '', line = '' } = {}) {
  state.hasFailed = true;
  const fields = [file, line, message].map((field) => String(field).replaceAll('\0', '\\0'));
  native.reportFinding(fields.join('\0').toWellFormed());
}

function getVariable(name, functionName) {
  return native.env[name] ?? exitWithError(`${functionName}() has no ${name}; it needs a git repository or --base`);
}

/** Reverses git's quoting of a path. */
function unquotePath(text) {
  if (text[0] !== '"') return text;
  const unescape = (_, code) => (code.length === 3 ? String.fromCharCode(parseInt(code, 8)) : (ESCAPES[code] ?? code));
  return native.decodeUtf8(text.slice(1, -1).replace(/\\(\d{3}|.)/g, unescape));
}

/** Compiles `pattern`. One that ends in `/` or has no wildcard also matches the paths below it. */
function compilePattern(pattern) {
  if (pattern[0] === '/') {
    const prefix = path.join(process.cwd(), '/');
    if (!`${pattern}/`.startsWith(prefix)) exitWithError(`the pattern ${pattern} is outside the working directory; make it relative`);
    pattern = pattern.slice(prefix.length) || '.';
  }
  const { compileGlob, expandBraces } = loadLibrary('glob');
  return expandBraces(pattern).flatMap((it) => {
    if (it.endsWith('/')) return [`${it}**`];
    return /[*?[]/.test(it) ? [it] : [it, `${it}/**`];
  }).map((it) => compileGlob(it, true));
}

/** The paths in the file that `variable` names, relative to the working directory. */
function readPaths(variable, functionName, patterns) {
  let paths = native.readText(getVariable(variable, functionName)).split('\n').slice(0, -1).map(unquotePath);
  if (process.cwd() !== workspace) paths = paths.map((file) => path.relative('.', `${workspace}/${file}`));
  if (!patterns.length) return paths;
  const all = patterns.flat().map((pattern) => requireString(pattern, 'pattern'));
  const inclusions = all.filter((pattern) => pattern[0] !== '!');
  const included = (inclusions.length ? inclusions : ['**']).flatMap(compilePattern);
  const excluded = all.filter((pattern) => pattern[0] === '!').flatMap((pattern) => compilePattern(pattern.slice(1)));
  const matchesAny = (globs, file) => globs.some((glob) => glob.test(file));
  return paths.filter((file) => matchesAny(included, file) && !matchesAny(excluded, file));
}

/** Converts the `[message, line]` that `parse` throws. */
function parseDocument(parse, text) {
  try {
    return parse(requireString(text, 'text').replace(/^\uFEFF/, '').toWellFormed());
  } catch (error) {
    if (!Array.isArray(error)) throw error;
    throw Object.assign(new SyntaxError(`${error[0]} at line ${error[1]}`), { line: error[1] });
  }
}

/** An earlier check may have removed `file` in the scratch layer. */
const isPresent = (file) => loadLibrary('fs').default.existsSync(file);

const parseYamlDocuments = (text) => parseDocument(loadLibrary('yaml').composeDocuments, text);

export default {
  report,
  glob: (...patterns) => readPaths('DONEGATE_FILES', 'glob', patterns.length ? patterns : ['**']).filter(isPresent),
  changedFiles: (...patterns) => readPaths('DONEGATE_CHANGED_FILES', 'changedFiles', patterns),
  readDiff: () => native.readText(getVariable('DONEGATE_DIFF', 'readDiff')),
  parseToml: (text) => parseDocument(native.parseToml, text),
  parseYaml(text) {
    const documents = parseYamlDocuments(text);
    if (documents.length <= 1) return documents[0] ?? null;
    throw new SyntaxError(`there are ${documents.length} documents; use parseYamlDocuments`);
  },
  parseYamlDocuments,
};
