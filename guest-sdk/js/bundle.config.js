// Tells jco's bundler that the router provides the contract, and where npm packages have their code. It also
// writes down where each line came from, so that an exception can name the user's file and line.

import { SourceMap } from 'node:module';
import { dirname, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

const project = resolve(dirname(fileURLToPath(import.meta.url)), '..');

/** @type {(code: string, map: SourceMap) => { [line: number]: string }} */
function sourceLines(code, map) {
  const places = code.split('\n').map((text, line) => {
    const found = map.findEntry(line, text.search(/\S|$/));
    const isMapped = 'originalSource' in found && found.generatedLine === line;
    return [line + 1, isMapped ? `${found.originalSource}:${found.originalLine + 1}` : ''];
  });
  return Object.fromEntries(places.filter(([, place]) => place && !/^sdk\/|(^|\/)node_modules\//.test(place)));
}

export default {
  external: [/^router:guest\//],
  resolve: { mainFields: ['module', 'main'] },
  output: {
    sourcemap: 'hidden',
    sourcemapPathTransform: (source, map) => relative(project, resolve(dirname(map), source)),
  },
  plugins: [
    {
      name: 'source-lines',
      generateBundle(_options, bundle) {
        for (const chunk of Object.values(bundle).filter(({ type }) => type === 'chunk')) {
          const lines = JSON.stringify(sourceLines(chunk.code, new SourceMap(JSON.parse(chunk.map.toString()))));
          chunk.code = chunk.code.replace(/JSON\.parse\(.SOURCE_LINES.\)/, () => lines);
          delete bundle[chunk.sourcemapFileName];
        }
      },
    },
  ],
};
