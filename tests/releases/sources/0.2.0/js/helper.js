export function fail() {
  const record = undefined;
  return record.absent;
}
