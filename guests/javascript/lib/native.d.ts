/** What the Rust crate gives `lib/`. Bytes go to it as a string with one character for each byte. */
interface Native {
  /** `workspace` and `directory` are relative to the working directory, or absolute. */
  input: {
    workspace: string;
    directory: string;
    isWritable: boolean;
    script: { entry: string; files: Record<string, string> };
  };
  args: string[];
  env: Record<string, string>;
  hooks: {
    start(): void;
    runNextTask(): void;
    handleException(exception: unknown): void;
    trackRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
    resolveModule(specifier: string, importer: string): string;
    getModuleSource(name: string): string;
    initializeMeta(meta: object, name: string): void;
  };

  evaluateScript(source: string, name: string): any;
  importModule(name: string): { promise: Promise<void>; namespace: any };
  getPromiseState(promise: Promise<unknown>): { state: string; value: unknown };

  readFile(path: string): Uint8Array;
  readText(path: string): string;
  /** `query` is a `donegate_abi::files::PathQuery`. */
  queryPath(path: string, query: number): string;
  hasAccess(path: string, isExecute: boolean): boolean;
  writeFile(path: string, bytes: string, flag: string): void;
  createDirectory(path: string): void;
  removeDirectory(path: string): void;
  removeFile(path: string): void;
  renameFile(source: string, target: string): void;

  writeText(fd: number, text: string): void;
  writeBytes(fd: number, bytes: string): void;
  readStdin(): Uint8Array;
  encodeUtf8(text: string): Uint8Array;
  decodeUtf8(bytes: string): string;
  sleep(milliseconds: number): void;
  reportFinding(fields: string): void;
  exitUnsupported(reason: string): never;
  exit(code: number): never;

  parseToml(text: string): Record<string, unknown>;
  listYamlEvents(text: string): [kind: string, line: number, anchorId: number, text: string][];
}
