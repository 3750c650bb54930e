//! NumPy's `.npy` files.

use feedline_formats::npy::read;
use feedline_loader::{Array, DType};

fn npy(header: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{{header}}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values]
        .concat()
}

#[test]
fn npy_is_read_in_any_byte_and_axis_order() {
    let wanted = Array::new(&[1u16, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    for (descr, fortran, values) in [
        ("<u2", "False", [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0]),
        (">u2", "False", [0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6]),
        ("<u2", "True", [1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0]),
    ] {
        let bytes = npy(
            &format!("'descr': '{descr}', 'fortran_order': {fortran}, 'shape': (2, 3)"),
            &values,
        );
        assert_eq!(read(&bytes).unwrap(), wanted);
        assert!((0..bytes.len()).all(|cut| read(&bytes[..cut]).is_err()));
    }
}

#[test]
fn npy_that_claims_too_much_is_refused() {
    let nested = "[".repeat(4000);
    for (descr, shape) in [
        ("'<i4'", "(99999999999,)"),
        ("'<i4'", "(4294967296, 4294967296, 4)"),
        ("'|O'", "()"),
        (&nested[..], "()"),
    ] {
        let header = format!("'descr': {descr}, 'fortran_order': False, 'shape': {shape}");
        assert!(read(&npy(&header, &[])).is_err());
    }
}

#[test]
fn npy_headers_are_read_however_they_are_spaced_and_ordered() {
    for header in [
        "'descr': '|u1', 'fortran_order': False, 'shape': (1, 2), ",
        "\"shape\":(1L,2L),\"fortran_order\":False,\"descr\":\"<u1\"",
    ] {
        let array = read(&npy(header, &[7, 8])).unwrap();
        assert_eq!(array, Array::new(&[7u8, 8], &[1, 2]).unwrap());
    }
}

#[test]
fn npy_that_numpy_would_not_write_is_refused_with_the_cause() {
    let file = |descr, fortran, shape: &str| {
        npy(&format!("'descr': {descr}, 'fortran_order': {fortran}, 'shape': ({shape})"), &[0; 4])
    };
    let mut later = file("'|u1'", "False", "4,");
    later[7] = 1;
    for (bytes, cause) in [
        (later, "version 1.1"),
        (file("'|u1'", "1", "2, 2"), "plain NumPy array"),
        (file("[('a', '|u1')]", "False", "4,"), "plain NumPy array"),
        (file("'<i4'", "True", &"1,".repeat(65)), "over 64 dimensions"),
        (file("'|u1'", "False", "3,"), "more follows"),
        (file("'|u1'", "False", "5,"), "unfinished copy"),
    ] {
        let error = read(&bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_shape_whose_product_overflows_makes_no_array() {
    let huge = 1 << (usize::BITS / 2);
    assert!(Array::from_bytes(DType::U8, &[0, huge, huge], &[]).is_err());
    assert!(std::panic::catch_unwind(|| Array::zeros(DType::U8, &[huge, huge])).is_err());
}
