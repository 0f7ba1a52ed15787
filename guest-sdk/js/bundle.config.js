// Tells jco's bundler that the router provides the contract, and where npm packages have their code.

export default {
  external: [/^router:guest\//],
  resolve: { mainFields: ['module', 'main'] },
};
