import { readFileSync } from 'node:fs';
import { glob, parseToml, parseYamlDocuments, report } from 'donegate';

for (const path of glob('**/*.{toml,yaml,yml}')) {
  const parse = path.endsWith('.toml') ? parseToml : parseYamlDocuments;
  try {
    parse(readFileSync(path, 'utf8'));
  } catch (error) {
    report(error.message, { path, line: error.line });
  }
}
