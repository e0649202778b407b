module.exports = require('../data.json').list;
