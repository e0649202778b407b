import { changedFiles, report } from 'donegate';

if (changedFiles('src/**').length && !changedFiles('CHANGELOG.md').length) {
  report('src changed, so the changelog must change too', { path: 'CHANGELOG.md' });
}
