// The contract's `host` interface, as jco binds it. It is here for checking `component.js`.

declare module 'router:guest/host@1.0.0' {
  export function log(level: 'debug' | 'info' | 'warn' | 'error', text: string): void;
  export function count(name: string, labels: Array<[string, string]>, amount: bigint): void;
  export function now(): bigint;
  export function declareTopic(topic: string): void;
  export function partitionCount(topic: string): number;
}
