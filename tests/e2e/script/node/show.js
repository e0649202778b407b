// Prints the result of each function, or the type and code of its error.
module.exports = (...actions) => {
  for (const action of actions) {
    try {
      console.log(action());
    } catch (error) {
      console.log('threw', error.name, error.code);
    }
  }
};
