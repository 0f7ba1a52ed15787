//! Looks, in the first records that a condition meets, for the fields and the headers that it names.

use std::cell::{Cell, RefCell};

use cel::IdedExpr;
use wasm_router_sdk::codec::{FieldWatch, Step};

use crate::paths;
use crate::scope::{Scope, Variable};

/// For all of a module's conditions, so that a field gets one warning however many name it.
#[derive(Default)]
pub struct Watch {
    fields: RefCell<FieldWatch>,
    headers: RefCell<FieldWatch>,
}

/// One condition's numbers in a `Watch`.
#[derive(Default)]
pub struct Watched {
    fields: Vec<usize>,
    headers: Vec<usize>,
    is_open: Cell<bool>,
}

impl Watched {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }
}

impl Watch {
    pub fn add(&self, condition: &IdedExpr) -> Watched {
        let mut watched = Watched { is_open: true.into(), ..Watched::default() };
        for path in paths::named_in(condition) {
            match (path.variable, path.selector.steps().last()) {
                (_, None | Some(Step::Every)) => {}
                (Variable::Value, _) => watched.fields.push(self.fields.borrow_mut().add(path.selector)),
                (Variable::Headers, _) => watched.headers.push(self.headers.borrow_mut().add(path.selector)),
                _ => {}
            }
        }
        watched
    }

    #[inline(never)]
    pub fn observe(&self, watched: &Watched, scope: &Scope<'_>) {
        let (mut fields, mut headers) = (self.fields.borrow_mut(), self.headers.borrow_mut());
        let seeks_fields = watched.fields.iter().any(|&field| fields.is_open(field));
        let seeks_headers = watched.headers.iter().any(|&header| headers.is_open(header));
        watched.is_open.set(seeks_fields || seeks_headers);

        if seeks_fields && let Some(value) = scope.value_with_names() {
            for &field in watched.fields.iter().filter(|&&field| scope.is_first_look(Variable::Value, field)) {
                fields.observe(field, value);
            }
        }
        if seeks_headers {
            let all = scope.headers();
            for &header in watched.headers.iter().filter(|&&header| scope.is_first_look(Variable::Headers, header)) {
                headers.observe(header, &all);
            }
        }
    }

    pub fn close(&mut self) {
        self.fields.get_mut().close();
        self.headers.get_mut().close();
    }
}
