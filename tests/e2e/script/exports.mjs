// Each export of Node.js must be implemented or a stub, so that using it cannot be a mere TypeError.
for (const line of (await import('node:fs')).readFileSync(0, 'utf8').trim().split('\n')) {
  const [specifier, ...names] = line.split(' ');
  const namespace = await import(specifier);
  const missing = names.filter((name) => !(name in namespace));
  if (missing.length) console.log(specifier, missing.join(' '));
}
