import { readFileSync } from 'node:fs';
import { glob, report } from 'donegate';

for (const path of glob('{.github/,docs/,}CODEOWNERS')) {
  let previous = '';
  readFileSync(path, 'utf8').split('\n').forEach((rule, index) => {
    if (!rule.trim() || rule.startsWith('#')) return;
    if (rule < previous) report('the rule is out of order', { path, line: index + 1 });
    previous = rule;
  });
}
