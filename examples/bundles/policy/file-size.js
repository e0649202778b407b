import { statSync } from 'node:fs';
import { glob, report } from 'donegate';

for (const path of glob('**')) {
  const { size } = statSync(path);
  if (size > 1_000_000) report(`has ${size} bytes, over the limit of 1 MB`, { path });
}
