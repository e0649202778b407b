// `node:os`.

import { addStubs } from './errors.js';
import process from './process.js';

export default addStubs('os.', {
  EOL: '\n',
  homedir: () => process.env.HOME,
  platform: () => process.platform,
  tmpdir: () => process.env.TMPDIR || '/tmp',
}, `arch availableParallelism constants cpus devNull endianness freemem getPriority hostname
  loadavg machine networkInterfaces release setPriority totalmem type uptime userInfo version`);
