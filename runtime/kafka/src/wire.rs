//! Reads a record's headers as Kafka encodes them. librdkafka's own reader allocates for each one.

use router_core::Header;

/// Appends them to `headers`. `None` if they are damaged.
#[inline]
pub fn read_headers<'a>(mut bytes: &'a [u8], headers: &mut Vec<Header<'a>>) -> Option<()> {
    // The formats from before Kafka 0.11 have not even a count.
    let count = if bytes.is_empty() { 0 } else { length(&mut bytes)?? };
    for _ in 0..count {
        headers.push(Header { name: field(&mut bytes)??, value: field(&mut bytes)? });
    }
    Some(())
}

/// A zigzag varint. The inner `None` is -1, which stands for null.
#[inline]
fn length(bytes: &mut &[u8]) -> Option<Option<usize>> {
    let mut zigzag = 0_u64;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return if zigzag & 1 == 0 { Some(Some((zigzag >> 1) as usize)) } else { (zigzag == 1).then_some(None) };
        }
    }
    None
}

#[inline]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    length(bytes)?.map_or(Some(None), |length| bytes.split_off(..length).map(Some))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_headers_are_read_and_no_prefix_of_them_is() {
        let long = [7; 64];
        let bytes = [&b"\x06\x04a\0\x01\x00\x00\x02b\x80\x01"[..], &long].concat();
        let mut headers = Vec::new();

        assert_eq!(read_headers(&bytes, &mut headers), Some(()));

        let expected = [(&b"a\0"[..], None), (b"", Some(&b""[..])), (b"b", Some(&long))];
        assert_eq!(headers, expected.map(|(name, value)| Header { name, value }));
        assert!((1..bytes.len()).all(|length| read_headers(&bytes[..length], &mut headers).is_none()));
        for damaged in [&b"\x01"[..], b"\x02\x01\x00", b"\x02\x00\x03", b"\xfe\xff\xff\xff\xff\x01"] {
            assert_eq!(read_headers(damaged, &mut headers), None);
        }
    }
}
