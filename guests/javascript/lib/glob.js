// Compiles globs to regular expressions.

import { exitUnsupported } from './errors.js';

/** @param {string} pattern */
export function expandBraces(pattern) {
  const match = /\{([^{}]*,[^{}]*)\}/.exec(pattern);
  if (!match) return [pattern];
  const [before, after] = [pattern.slice(0, match.index), pattern.slice(match.index + match[0].length)];
  return match[1].split(',').flatMap((choice) => expandBraces(before + choice + after));
}

/**
 * Returns the source of a regular expression for one path component.
 * @param {string} component
 * @param {boolean} matchesHidden Whether a wildcard matches a leading dot.
 */
export function compileComponent(component, matchesHidden) {
  if (/[?*+@!]\(|\[\[:|\{[^}]*\.\./.test(component)) exitUnsupported(`the glob syntax of ${component}`);
  const source = component.replace(/\*+|\[[!^]?\]?[^\]]*\]|[^]/gu, (token) => {
    if (token[0] === '*') return '[^/]*';
    if (token === '?') return '[^/]';
    if (token[0] !== '[' || token.length < 3) return RegExp.escape(token);
    const isNegated = '!^'.includes(token[1]);
    const members = token.slice(isNegated ? 2 : 1, -1).replace(/[\\\][]/g, '\\$&');
    return isNegated ? `[^/${members}]` : `[${members}]`;
  });
  const isWildcard = /^[*?[]/.test(component);
  return (isWildcard ? (matchesHidden ? '(?=[^/])(?!\\.\\./)' : '(?=[^./])') : '') + source;
}

/**
 * @param {string} pattern
 * @param {boolean} matchesHidden
 */
export function compileGlob(pattern, matchesHidden) {
  const anyName = compileComponent('*', matchesHidden);
  const sources = expandBraces(pattern).map((alternative) => {
    const components = alternative.replace(/^(\.\/)+/, '').split('/');
    return components.map((component, index) => {
      const isLast = index === components.length - 1;
      if (component === '**') return isLast ? `(?:${anyName}/)*(?:${anyName})?` : `(?:${anyName}/)*`;
      return compileComponent(component, matchesHidden) + (isLast ? '' : '/');
    }).join('');
  });
  return new RegExp(`^(?:${sources.join('|')})$`, 'u');
}
