// `node:fs` and `node:fs/promises`.

import native, { loadLibrary } from './native.js';
import { addStubs, checkOptions, createError, exitUnsupported, exitWithError, requireString } from './errors.js';
import path from './path.js';
import process from './process.js';

/** The values of `donegate_abi::files::PathQuery`. */
const [REAL_PATH, LINK_TARGET, ENTRIES, STAT, LSTAT] = [0, 1, 2, 3, 4];
const ERRORS = {
  EACCES: [13, 'permission denied'],
  EEXIST: [17, 'file already exists'],
  EINVAL: [22, 'invalid argument'],
  EIO: [5, 'i/o error'],
  EISDIR: [21, 'illegal operation on a directory'],
  ELOOP: [40, 'too many symbolic links encountered'],
  ENOENT: [2, 'no such file or directory'],
  ENOSPC: [28, 'no space left on device'],
  ENOTDIR: [20, 'not a directory'],
  ENOTEMPTY: [39, 'directory not empty'],
  ENOTSUP: [95, 'operation not supported'],
  EROFS: [30, 'read-only file system'],
  EXDEV: [18, 'cross-device link not permitted'],
};
const constants = {
  F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1,
  S_IFMT: 0o170000, S_IFREG: 0o100000, S_IFDIR: 0o40000, S_IFLNK: 0o120000,
  S_IRUSR: 0o400, S_IWUSR: 0o200, S_IXUSR: 0o100,
  S_IRGRP: 0o40, S_IWGRP: 0o20, S_IXGRP: 0o10,
  S_IROTH: 4, S_IWOTH: 2, S_IXOTH: 1,
};
/** Indexed by `donegate_abi::files::Kind`. */
const KIND_MODES = [0, constants.S_IFREG, constants.S_IFDIR, constants.S_IFLNK, 0];

class FileType {
  #type;
  constructor(mode) { this.#type = mode & constants.S_IFMT; }
  isFile() { return this.#type === constants.S_IFREG; }
  isDirectory() { return this.#type === constants.S_IFDIR; }
  isSymbolicLink() { return this.#type === constants.S_IFLNK; }
}
addStubs('fs.Stats.', FileType.prototype, `atime atimeMs birthtime birthtimeMs blksize blocks gid uid
  isBlockDevice isCharacterDevice isFIFO isSocket`);

class Stats extends FileType {
  constructor([dev, mode, nlink, ino, size, mtimeMs, ctimeMs]) {
    super(mode);
    Object.assign(this, { dev, mode, nlink, ino, size, mtimeMs, ctimeMs });
  }
  get mtime() { return new Date(Math.round(this.mtimeMs)); }
  get ctime() { return new Date(Math.round(this.ctimeMs)); }
}

class Dirent extends FileType {
  constructor(name, parentPath, mode) {
    super(mode);
    Object.assign(this, { name, parentPath });
  }
}

/** @param {unknown} file A string or a `file:` URL. */
function toPathString(file) {
  const text = file?.protocol ? loadLibrary('url').fileURLToPath(file) : requireString(file, 'path');
  if (!text.includes('\0')) return text.toWellFormed();
  throw createError(TypeError, 'ERR_INVALID_ARG_VALUE', "The argument 'path' must have no null bytes");
}

/**
 * Calls `operation` with the absolute form of `file`, and converts the `errno` name that it throws.
 * @template T
 * @param {string} syscall
 * @param {unknown} file
 * @param {(absolute: string) => T} operation
 */
function callSystem(syscall, file, operation) {
  const text = toPathString(file);
  try {
    if (!text) throw 'ENOENT';
    return operation(text[0] === '/' ? text : `${process.cwd()}/${text}`);
  } catch (code) {
    if (typeof code !== 'string') throw code;
    const [errno, description] = ERRORS[code];
    const error = new Error(`${code}: ${description}, ${syscall} '${text}'`);
    throw Object.assign(error, { errno: -errno, code, syscall, path: text });
  }
}

/** Like `callSystem`, for an operation that needs the scratch layer. */
function callWriter(syscall, file, operation) {
  if (!native.input.isWritable) {
    exitWithError('a script can write only if a frozen file names the function, such as writeFileSync');
  }
  return callSystem(syscall, file, (absolute) => operation(path.resolve(absolute)));
}

const queryStats = (absolute, query) => new Stats(JSON.parse(native.queryPath(absolute, query)));

/** Returns `undefined` on any error. */
export function findStats(file, query = STAT) {
  try {
    return callSystem('stat', file, (absolute) => queryStats(absolute, query));
  } catch {
    return undefined;
  }
}

const createStatFunction = (syscall, query) => (file, options) => {
  const { throwIfNoEntry } = checkOptions(`fs.${syscall}Sync`, options, ['throwIfNoEntry']);
  try {
    return callSystem(syscall, file, (absolute) => queryStats(absolute, query));
  } catch (error) {
    if (throwIfNoEntry === false && ['ENOENT', 'ENOTDIR'].includes(error.code)) return undefined;
    throw error;
  }
};
const [statSync, lstatSync] = [createStatFunction('stat', STAT), createStatFunction('lstat', LSTAT)];

export function resolveDirectory(directory) {
  return callSystem('chdir', directory, (absolute) => native.queryPath(`${absolute}/`, REAL_PATH));
}

export function readFileSync(file, options) {
  const { encoding } = checkOptions('fs.readFileSync', options, ['encoding', 'flag']);
  const decode = (bytes) => {
    const buffer = loadLibrary('buffer').default.Buffer.from(bytes.buffer);
    return encoding ? buffer.toString(encoding) : buffer;
  };
  if (file === 0 || file === '/dev/stdin') return decode(native.readStdin());
  return callSystem('open', file, (absolute) => {
    try {
      const isUtf8 = encoding === 'utf8' || encoding === 'utf-8';
      return isUtf8 ? native.readText(absolute) : decode(native.readFile(absolute));
    } catch (code) {
      throw code === 'ENOTSUP' && findStats(absolute)?.isDirectory() ? 'EISDIR' : code;
    }
  });
}

/** @returns {Dirent[]} */
function listEntries(directory) {
  const listing = callSystem('scandir', directory, (absolute) => native.queryPath(`${absolute}/`, ENTRIES));
  const entries = listing.split('\0').slice(0, -1);
  return entries
    .map((entry) => new Dirent(entry.slice(1), directory, KIND_MODES[entry.charCodeAt(0)]))
    .sort((first, second) => (first.name < second.name ? -1 : 1));
}

function readdirSync(directory, options) {
  const supported = ['encoding', 'recursive', 'withFileTypes'];
  const { recursive, withFileTypes } = checkOptions('fs.readdirSync', options, supported);
  const root = toPathString(directory);
  const pending = [''];
  const result = [];
  for (const relative of pending) {
    for (const entry of listEntries(relative ? path.join(root, relative) : root)) {
      const name = relative ? `${relative}/${entry.name}` : entry.name;
      result.push(withFileTypes ? entry : name);
      if (!recursive) continue;
      // Node.js follows a link to a directory only if it lists names.
      const isFollowed = entry.isSymbolicLink() && !withFileTypes;
      if ((isFollowed ? findStats(path.join(root, name)) : entry)?.isDirectory()) pending.push(name);
    }
  }
  return result;
}

function globSync(patterns, options) {
  const { cwd = '.', exclude = [] } = checkOptions('fs.globSync', options, ['cwd', 'exclude']);
  const { compileComponent, compileGlob, expandBraces } = loadLibrary('glob');
  if (!Array.isArray(exclude)) exitUnsupported('a function as the option exclude of fs.globSync');
  const exclusions = exclude.map((pattern) => compileGlob(pattern, false));
  const matches = new Set();
  const visit = (file, [component, ...rest]) => {
    if (exclusions.some((exclusion) => exclusion.test(file))) return;
    const absolute = path.resolve(toPathString(cwd), file);
    if (component === undefined) return void (findStats(absolute, LSTAT) && matches.add(file));
    if (!findStats(absolute)?.isDirectory()) return;
    if (!/[*?[(]/.test(component)) return visit(path.join(file, component), rest);
    const matcher = new RegExp(`^${compileComponent(component, false)}$`, 'u');
    if (component === '**') visit(file, rest);
    for (const entry of listEntries(absolute).filter(({ name }) => matcher.test(name))) {
      const child = path.join(file, entry.name);
      if (component === '**' && entry.isDirectory()) visit(child, [component, ...rest]);
      else if (component !== '**' || !rest.length) visit(child, rest);
    }
  };
  for (const pattern of [patterns].flat().flatMap(expandBraces)) {
    visit(pattern[0] === '/' ? '/' : '.', pattern.split('/'));
  }
  return [...matches];
}

function accessSync(file, mode = constants.F_OK) {
  if (mode & constants.W_OK) exitUnsupported('W_OK in fs.accessSync');
  callSystem('access', file, (absolute) => {
    const isReadable = native.hasAccess(absolute, false);
    if (mode & constants.R_OK && !isReadable) throw 'EACCES';
    if (mode & constants.X_OK && !native.hasAccess(absolute, true)) throw 'EACCES';
  });
}

const createWriteFunction = (name, defaultFlag) => (file, data, options) => {
  const { encoding, flag = defaultFlag } = checkOptions(`fs.${name}`, options, ['encoding', 'flag']);
  if (!/^[wa]x?\+?$/.test(flag)) exitUnsupported(`the flag ${flag} of fs.${name}`);
  const { default: { Buffer }, toBinaryString } = loadLibrary('buffer');
  const bytes = toBinaryString(typeof data === 'string' ? Buffer.from(data, encoding) : data);
  if (file === 1 || file === 2) native.writeBytes(file, bytes);
  else callWriter('open', file, (absolute) => native.writeFile(absolute, bytes, flag));
};
const writeFileSync = createWriteFunction('writeFileSync', 'w');

function mkdirSync(directory, options) {
  if (!checkOptions('fs.mkdirSync', options, ['recursive']).recursive) {
    return void callWriter('mkdir', directory, native.createDirectory);
  }
  const absolute = path.resolve(toPathString(directory));
  if (findStats(absolute)?.isDirectory()) return undefined;
  const parent = path.dirname(absolute);
  const firstCreated = findStats(parent) ? undefined : mkdirSync(parent, options);
  mkdirSync(absolute);
  return firstCreated ?? absolute;
}

const unlinkSync = (file) => void callWriter('unlink', file, native.removeFile);
const rmdirSync = (directory) => void callWriter('rmdir', directory, native.removeDirectory);

function rmSync(file, options) {
  const { force, recursive } = checkOptions('fs.rmSync', options, ['force', 'recursive']);
  const stats = lstatSync(file, { throwIfNoEntry: !force });
  if (!stats?.isDirectory()) return stats && unlinkSync(file);
  if (!recursive) {
    const error = createError(Error, 'ERR_FS_EISDIR', `Path is a directory: ${file}`);
    throw Object.assign(error, { name: 'SystemError' });
  }
  for (const name of readdirSync(file)) rmSync(path.join(toPathString(file), name), options);
  return rmdirSync(file);
}

const functions = {
  accessSync,
  appendFileSync: createWriteFunction('appendFileSync', 'a'),
  copyFileSync(source, target, mode) {
    writeFileSync(target, readFileSync(source), { flag: mode & constants.COPYFILE_EXCL ? 'wx' : 'w' });
  },
  lstatSync,
  mkdirSync,
  mkdtempSync(prefix) {
    const directory = prefix + Math.random().toString(36).padEnd(8, '0').slice(2, 8);
    mkdirSync(directory);
    return directory;
  },
  readdirSync,
  readFileSync,
  readlinkSync: (file) => callSystem('readlink', file, (absolute) => {
    if (!queryStats(absolute, LSTAT).isSymbolicLink()) throw 'EINVAL';
    return native.queryPath(absolute, LINK_TARGET);
  }),
  realpathSync: (file) => callSystem('lstat', file, (absolute) => native.queryPath(absolute, REAL_PATH)),
  renameSync(source, target) {
    callWriter('rename', source, (absolute) => native.renameFile(absolute, path.resolve(toPathString(target))));
  },
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  writeFileSync,
};

const MISSING = `chmod chown cp lchmod lchown link lutimes mkdtempDisposable mkstemp open opendir
  statfs symlink truncate utimes`;

export const promises = addStubs('fs.promises.', {
  constants,
  async *glob(...args) {
    yield* globSync(...args);
  },
}, `${MISSING} watch`);
for (const name in functions) promises[name.slice(0, -'Sync'.length)] = async (...args) => functions[name](...args);

export default addStubs('fs.', {
  ...functions,
  Dirent,
  Stats,
  constants,
  existsSync: (file) => findStats(file) !== undefined,
  globSync,
  promises,
}, `${MISSING} Dir FileReadStream FileWriteStream ReadStream Utf8Stream WriteStream access
  appendFile chmodSync chownSync close closeSync copyFile cpSync createReadStream
  createWriteStream exists fchmod fchmodSync fchown fchownSync fdatasync fdatasyncSync fstat
  fstatSync fsync fsyncSync ftruncate ftruncateSync futimes futimesSync glob lchmodSync lchownSync
  linkSync lstat lutimesSync mkdir mkdtemp mkdtempDisposableSync mkstempSync openAsBlob
  openAsBlobSync openSync opendirSync read readFile readSync readdir readlink readv readvSync
  realpath rename rm rmdir stat statfsSync symlinkSync truncateSync unlink unwatchFile utimesSync
  watch watchFile write writeFile writeSync writev writevSync`);
