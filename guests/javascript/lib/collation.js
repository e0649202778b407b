// `localeCompare`, in the order of Unicode's root collation for ASCII and accented letters.

import { checkOptions, exitUnsupported } from './errors.js';

const ORDER = '\t\n\v\f\r _-,;:!?.\'"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz';
/** Combining marks: acute, grave, breve, circumflex, caron, ring, diaeresis, tilde and cedilla. */
const ACCENTS = '\u0301\u0300\u0306\u0302\u030C\u030A\u0308\u0303\u0327';
/** The levels that each sensitivity compares: letters, accents and case. */
const LEVELS = { base: [0], accent: [0, 1], case: [0, 2], variant: [0, 1, 2] };

/** @returns {number[][]} The weights of `text` at each level. */
function computeWeights(text, isNumeric) {
  const [letters, accents, cases] = [[], [], []];
  for (const token of text.normalize('NFD').match(isNumeric ? /\d+|[^]/gu : /[^]/gu) ?? []) {
    const lower = token.toLowerCase();
    if (ACCENTS.includes(token)) {
      accents.push(1 + ACCENTS.indexOf(token));
      continue;
    }
    if (isNumeric && /\d/.test(token)) letters.push(ORDER.indexOf('0'), BigInt(token));
    else if (ORDER.includes(lower)) letters.push(ORDER.indexOf(lower));
    else exitUnsupported(`localeCompare of the character ${token}`);
    accents.push(0);
    cases.push(Number(token !== lower));
  }
  return [letters, accents, cases];
}

/** @returns {number} */
export function compareStrings(first, second, locales, options) {
  if (locales && !/^en\b/.test(locales)) exitUnsupported(`localeCompare for the locale ${locales}`);
  const { numeric, sensitivity = 'variant' } = checkOptions('localeCompare', options, ['numeric', 'sensitivity']);
  const [left, right] = [computeWeights(first, numeric), computeWeights(second, numeric)];
  for (const level of LEVELS[sensitivity]) {
    for (let index = 0; index < Math.max(left[level].length, right[level].length); index++) {
      const [leftWeight, rightWeight] = [left[level][index] ?? -1, right[level][index] ?? -1];
      if (leftWeight !== rightWeight) return leftWeight < rightWeight ? -1 : 1;
    }
  }
  return 0;
}
