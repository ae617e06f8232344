//! Cursors: where a page or a stream ended, as text that can be pasted into a URL as it is.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::params::{Params, wrong};
use crate::api::Problem;
use crate::rules::Name;

pub fn of(place: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rmp_serde::to_vec(place).unwrap_or_default())
}

pub fn place_in<T: DeserializeOwned>(cursor: &[u8]) -> Option<T> {
    rmp_serde::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.trim_ascii()).ok()?).ok()
}

/// None for the first page.
pub fn read<T: DeserializeOwned>(params: &Params) -> Result<Option<T>, Problem> {
    let cursor = params.text("cursor").filter(|cursor| !cursor.is_empty());
    let place = cursor.map(|cursor| place_in(cursor.as_bytes()).ok_or_else(unknown));
    place.transpose()
}

/// The first release gave a listing's last name in hexadecimal, which no other cursor is.
pub fn released_name(params: &Params) -> Option<Name> {
    let bytes = hex::decode(params.text("cursor")?).ok()?;
    let name = String::from_utf8(bytes).ok()?;
    Some(Name::stored(&name)).filter(Name::is_lock)
}

pub fn unknown() -> Problem {
    wrong("cursor", "must be the `next` of an earlier page")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_carries_any_name() {
        for name in ["", "a+b&c=d", "订单/42"] {
            assert_eq!(place_in(of(&name).as_bytes()), Some(name.to_owned()));
        }
        for cursor in ["6", "zz", "ff", "6é1"] {
            assert_eq!(place_in::<String>(cursor.as_bytes()), None, "{cursor}");
        }
    }
}
