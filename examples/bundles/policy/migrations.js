import { basename } from 'node:path';
import { glob, report } from 'donegate';

const getNumber = (path) => parseInt(basename(path), 10);
const migrations = glob('migrations/[0-9]*').sort((a, b) => getNumber(a) - getNumber(b));
const index = migrations.findIndex((path, index) => getNumber(path) !== index + 1);
if (index >= 0) report(`expected migration ${index + 1}`, { path: migrations[index] });
