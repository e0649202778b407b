module.exports = Object.keys(require('./common'));
