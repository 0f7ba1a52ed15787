const js = require('@eslint/js');

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { globals: { console: 'readonly', TextDecoder: 'readonly', TextEncoder: 'readonly' } },
    rules: { 'no-unused-vars': ['error', { argsIgnorePattern: '^_' }] },
  },
];
