//! Two ways to keep the product's strings and vectors out of a search's inner loop.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Mutex;
use std::thread::LocalKey;

use ahash::{AHashMap, RandomState};

use crate::mutants;

/// Bounds the memory of a walk, which seldom asks the same thing twice.
const MAX_ANSWERS: usize = 400_000;

/// Stands for the value, as stateright's own 64-bit fingerprint stands for a state.
pub fn fingerprint(value: impl Hash) -> u64 {
    RandomState::with_seeds(1, 2, 3, 4).hash_one(value)
}

pub type Answers<A> = RefCell<AHashMap<u64, A>>;

/// What `answer` gives for `question`. Most questions come up in many states, so each is put to the product only once.
pub fn remembered<Q: Hash, A: Copy>(answers: &'static LocalKey<Answers<A>>, question: &Q, answer: fn(&Q) -> A) -> A {
    let key = fingerprint((mutants::switched_off(), question));
    answers.with_borrow_mut(|answers| {
        if answers.len() > MAX_ANSWERS {
            answers.clear();
        }
        *answers.entry(key).or_insert_with(|| answer(question))
    })
}

/// A value of one of the product's types, stored once for all the states that hold it.
pub struct Interned<T: 'static> {
    fingerprint: u64,
    value: &'static T,
}

impl<T: Clone + Hash + Sync> Interned<T> {
    pub fn new(value: T) -> Self {
        static STORED: Mutex<BTreeMap<u64, &'static (dyn Any + Sync)>> = Mutex::new(BTreeMap::new());
        let fingerprint = fingerprint((TypeId::of::<T>(), &value));
        let stored: &'static dyn Any =
            *STORED.lock().unwrap().entry(fingerprint).or_insert_with(|| Box::leak(Box::new(value)));
        Self { fingerprint, value: stored.downcast_ref().expect("the fingerprint covers the type") }
    }

    pub fn to_value(self) -> T {
        self.value.clone()
    }

    pub fn map(self, change: impl FnOnce(T) -> T) -> Self {
        Self::new(change(self.to_value()))
    }
}

impl<T: Clone + Hash + Sync + Default> Default for Interned<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Interned<T> {}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
