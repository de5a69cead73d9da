//! Writes canonical Extended JSON. The driver's own writer is absent with bson 3, and needs a decoded document.

use base64::{Engine, prelude::BASE64_STANDARD};
use mongodb::bson::{Bson, RawBsonRef};

/// `None` if the value is not valid BSON.
pub(crate) fn of(value: RawBsonRef<'_>) -> Option<String> {
    let mut json = Vec::new();
    write(&mut json, value)?;
    String::from_utf8(json).ok()
}

fn write(json: &mut Vec<u8>, value: RawBsonRef<'_>) -> Option<()> {
    let mut tagged = |tag: &str, text: &dyn std::fmt::Display| json.extend(format!(r#"{{"{tag}":"{text}"}}"#).bytes());
    match value {
        RawBsonRef::Int32(integer) => tagged("$numberInt", &integer),
        RawBsonRef::Int64(integer) => tagged("$numberLong", &integer),
        RawBsonRef::Double(number) => tagged("$numberDouble", &format!("{number:?}").replace("inf", "Infinity")),
        RawBsonRef::Decimal128(number) => tagged("$numberDecimal", &number),
        RawBsonRef::ObjectId(id) => tagged("$oid", &id),
        RawBsonRef::String(text) => serde_json::to_writer(json, text).ok()?,
        RawBsonRef::Binary(binary) => {
            let (bytes, subtype) = (BASE64_STANDARD.encode(binary.bytes), u8::from(binary.subtype));
            json.extend(format!(r#"{{"$binary":{{"base64":"{bytes}","subType":"{subtype:02x}"}}}}"#).bytes());
        }
        RawBsonRef::JavaScriptCodeWithScope(script) => {
            json.extend(br#"{"$code":"#);
            write(json, RawBsonRef::String(script.code))?;
            json.extend(br#","$scope":"#);
            write(json, RawBsonRef::Document(script.scope))?;
            json.push(b'}');
        }
        RawBsonRef::Array(array) => {
            json.push(b'[');
            for (at, element) in array.into_iter().enumerate() {
                json.extend((at > 0).then_some(b','));
                write(json, element.ok()?)?;
            }
            json.push(b']');
        }
        RawBsonRef::Document(document) => {
            json.push(b'{');
            for (at, field) in document.into_iter().enumerate() {
                let (name, value) = field.ok()?;
                json.extend((at > 0).then_some(b','));
                write(json, RawBsonRef::String(AsRef::<str>::as_ref(name)))?;
                json.push(b':');
                write(json, value)?;
            }
            json.push(b'}');
        }
        // The remaining types have only their canonical form.
        other => serde_json::to_writer(json, &Bson::try_from(other).ok()?).ok()?,
    }
    Some(())
}
