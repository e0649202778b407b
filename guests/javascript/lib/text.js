// `TextEncoder` and `TextDecoder`, for UTF-8.

import native from './native.js';
import { toBinaryString } from './buffer.js';
import { checkOptions, createError, exitUnsupported } from './errors.js';

class TextEncoder {
  encoding = 'utf-8';

  encode(text = '') {
    return native.encodeUtf8(String(text).toWellFormed());
  }
}

class TextDecoder {
  encoding = 'utf-8';

  constructor(label = 'utf-8', { fatal = false, ignoreBOM = false } = {}) {
    if (!/^utf-?8$/i.test(label)) exitUnsupported(`the encoding ${label} of TextDecoder`);
    Object.assign(this, { fatal, ignoreBOM });
  }
  decode(input = new Uint8Array(), options = undefined) {
    checkOptions('TextDecoder.decode', options, []);
    const bytes = toBinaryString(input instanceof ArrayBuffer ? new Uint8Array(input) : input);
    const text = native.decodeUtf8(bytes);
    if (this.fatal && text.includes('\uFFFD') && toBinaryString(native.encodeUtf8(text)) !== bytes) {
      const message = 'The encoded data was not valid for encoding utf-8';
      throw createError(TypeError, 'ERR_ENCODING_INVALID_ENCODED_DATA', message);
    }
    return text[0] === '\uFEFF' && !this.ignoreBOM ? text.slice(1) : text;
  }
}

export default { TextDecoder, TextEncoder };
