import { readDiff, report } from 'donegate';

const hunks = readDiff().replace(/^diff --git .*\n(?:(?!@@|diff --git ).*\n)*/gm, '');
const lineCount = hunks.split('\n').filter((line) => /^[+-]/.test(line)).length;
if (lineCount >= 400) report(`the diff has ${lineCount} lines; keep it under 400`);
