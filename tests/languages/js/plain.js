// The typed form, with no SDK, for building with jco's defaults.

export const routing = {
  route: (message) => ({ tag: message.value?.length ? 'keep' : 'discard' }),
};
