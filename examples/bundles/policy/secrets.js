import { readFileSync } from 'node:fs';
import { glob, report } from 'donegate';

const SECRET = /AKIA[0-9A-Z]{16}|gh[pousr]_[A-Za-z0-9]{36}|-----BEGIN [A-Z ]*PRIVATE KEY-----/g;
for (const path of glob('**')) {
  const text = readFileSync(path, 'utf8');
  for (const { index } of text.matchAll(SECRET)) {
    report('looks like a secret', { path, line: text.slice(0, index).split('\n').length });
  }
}
