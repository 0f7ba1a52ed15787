// The contract's imports, as jco binds them. They are here for checking the SDK.

declare module 'router:guest/host@1.1.0' {
  export function log(level: 'debug' | 'info' | 'warn' | 'error', text: string): void;
  export function count(name: string, labels: Array<[string, string]>, amount: bigint): void;
  export function now(): bigint;
  export function isExplaining(): boolean;
  export function explain(text: string): void;
  export function declareTopic(topic: string): void;
  export function partitionCount(topic: string): number;
  export function batchLayout(): Uint8Array;
}

declare module 'router:guest/fields@1.1.0' {
  export function find(json: Uint8Array, path: string[]): string | undefined;
  export function findMany(path: string[], first: number): string;
}

declare module 'router:guest/schemas@1.1.0' {
  export type Schema = { id: number; format: string; text: string; references: Array<[string, string]> };
  export function byId(id: number): Schema;
  export function byGuid(guid: string): Schema;
  export function latest(subject: string): Schema;
  export function register(subject: string, format: string, text: string): number;
}

declare module 'router:guest/tables@1.1.0' {
  export function settings(table: string): string;
  export function lookupMany(table: string, keys: Uint8Array): Uint8Array;
}

declare module 'router:guest/state@1.1.0' {
  export function declare(): void;
  export function times(): BigInt64Array;
  export function getMany(keys: Uint8Array): Uint8Array;
  export function writeMany(writes: Uint8Array): void;
}
