import { readFileSync } from 'node:fs';
import { glob, report } from 'donegate';

for (const path of glob('**/package.json')) {
  if (!JSON.parse(readFileSync(path, 'utf8')).license) report('has no license', { path });
}
