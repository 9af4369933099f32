// Writes values into SQL. Reading it is left to the node, whose lexer agrees with the engine's.

/** @param {string} text */
export const quote = (text) => `'${text.replace(/[\\']/g, '\\$&')}'`;

/** @param {string[]} parts */
export const name = (...parts) => parts.map((part) => `\`${part.replace(/[\\`]/g, '\\$&')}\``).join('.');
