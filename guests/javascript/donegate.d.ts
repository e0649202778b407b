/** The module that donegate gives a check's `script`. Paths are relative to the working directory. */
declare module 'donegate' {
  /**
   * Globs with `*`, `?`, `**`, `[a-z]` and `{a,b}`. Wildcards also match a leading dot. A pattern
   * that starts with `!` excludes paths. One that ends in `/` or has no wildcard also matches the
   * paths below it.
   */
  export type Patterns = string | string[];

  /** Reports a finding, which every report format shows. The check then fails. */
  export function report(message: string, location?: { path?: string; line?: number }): void;

  /** The workspace's files that match, sorted: those that git tracks or does not ignore. */
  export function glob(...patterns: Patterns[]): string[];

  /** The paths that were added, modified or deleted since the base, sorted. */
  export function changedFiles(...patterns: Patterns[]): string[];

  /** The change since the base, as a unified diff. */
  export function readDiff(): string;

  /** What the parsers throw. */
  export interface ParseError extends SyntaxError {
    line?: number;
  }

  /** Parses TOML 1.1. A date is a string, and an integer beyond 2^53 a `bigint`. */
  export function parseToml(text: string): Record<string, any>;

  /** Parses one YAML 1.2 document, with merge keys. Custom tags are ignored. */
  export function parseYaml(text: string): any;

  /** Parses every document of a YAML stream. */
  export function parseYamlDocuments(text: string): any[];
}
