exports.named = 'named';
exports.cycle = require('./cycle.cjs');
exports.location = [require('path').relative(__dirname, __filename), this === exports, require.main === module];
undeclared = 'sloppy mode';
