// The contract's `host` and `schemas`, as jco binds them. They are here for checking `component.js`.

declare module 'router:guest/host@1.1.0' {
  export function log(level: 'debug' | 'info' | 'warn' | 'error', text: string): void;
  export function count(name: string, labels: Array<[string, string]>, amount: bigint): void;
  export function now(): bigint;
  export function declareTopic(topic: string): void;
  export function partitionCount(topic: string): number;
}

declare module 'router:guest/schemas@1.1.0' {
  export type Schema = { id: number; format: string; text: string; references: Array<[string, string]> };
  export function byId(id: number): Schema;
  export function byGuid(guid: string): Schema;
  export function latest(subject: string): Schema;
  export function register(subject: string, format: string, text: string): number;
}
