// `node:util`.

import { isEqual } from './equality.js';
import { addStubs } from './errors.js';
import { format, inspect } from './inspect.js';

export default addStubs('util.', {
  format,
  inspect,
  isDeepStrictEqual: (first, second) => isEqual(first, second, true),
}, `MIMEParams MIMEType TextDecoder TextEncoder aborted callbackify convertProcessSignalToExitCode
  debounce debug debuglog deprecate diff formatWithOptions getCallSites getSystemErrorMap
  getSystemErrorMessage getSystemErrorName inherits isArray isPartialDeepStrictEqual
  markPromiseAsHandled parseArgs parseEnv promisify setTraceSigInt stripVTControlCharacters
  styleText throttle toUSVString transferableAbortController transferableAbortSignal types`);
