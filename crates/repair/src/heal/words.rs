//! Whether two labels or identifiers say the same thing. Only English has synonyms and opposites here.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;

use crate::pattern;

/// Each line is one meaning. Two labels with different ones of these do different things.
const VERBS: &[&str] = &[
    "login, log in, log on, logon, signin, sign in, sign on",
    "logout, log out, log off, signout, sign out",
    "signup, sign up, register, join, create account",
    "submit, send, confirm, place, complete, finish, post",
    "save, update, apply, store",
    "buy, purchase, pay, checkout, check out",
    "delete, remove, erase, trash",
    "add, create, new, insert",
    "edit, modify, change, rename",
    "search, find, look up, lookup",
    "next, continue, proceed, forward",
    "back, previous, prev, return",
    "cancel, abort, discard",
    "close, dismiss",
    "view, show, see, open, display",
    "hide, collapse",
    "start, begin, launch, get started",
    "stop, end, pause",
    "download, export",
    "upload, import, attach",
    "accept, agree, allow, approve, ok, okay, yes",
    "decline, reject, deny, refuse, no",
    "reset, clear",
    "refresh, reload",
    "select, choose, pick",
    "copy, duplicate, clone",
    "enable, activate, turn on",
    "disable, deactivate, turn off",
    "increase, increment, plus",
    "decrease, decrement, minus",
    "retry, try again",
];

const NOUNS: &[&str] = &[
    "cart, basket, bag",
    "email, e mail, email address, e mail address, mail",
    "phone, telephone, tel, mobile, phone number, mobile number, telephone number",
    "postcode, post code, postal code, zip, zipcode, zip code",
    "firstname, first name, given name, forename",
    "lastname, last name, family name, surname",
    "name, full name",
    "username, user name, user id",
    "password, pwd, passphrase",
    "coupon, voucher, promo, coupon code, voucher code, promo code, discount code",
    "quantity, qty",
    "settings, setting, preferences, options",
    "help, support",
    "shipping, delivery",
    "picture, photo, image",
    "message, msg",
    "wishlist, wish list, favorites, favourites",
    "newsletter, mailing list",
    "info, information",
];

/// Words that say nothing of what an element is for.
const FILLER: &str = "a all an and are be been btn button changes checkbox cta dropdown enter field for go has have here \
    i icon in input is it item js link me my now of on our please qa s successfully test the this to us was we were with you your";

/// Words by which a page says that something is not so. A label that gains or loses one says something else.
const TROUBLE: &str = "cannot couldn denied empty error expired fail failed failure incorrect invalid isn never not \
    out sold sorry unable unavailable wasn wrong";

/// A meaning, and whether it is a verb.
type Sense = (&'static str, bool);

static SENSES: LazyLock<HashMap<&'static str, Sense>> = LazyLock::new(|| {
    let lines = VERBS.iter().map(|line| (*line, true)).chain(NOUNS.iter().map(|line| (*line, false)));
    lines.flat_map(|(line, is_verb)| line.split(", ").map(move |phrase| (phrase, (line, is_verb)))).collect()
});

/// What a text says, without its case, order, punctuation or filler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words {
    all: BTreeSet<String>,
    verbs: BTreeSet<&'static str>,
    /// Numbers and signs of trouble, which no rename changes.
    facts: BTreeSet<String>,
    letters: String,
}

/// How an offered text relates to the wanted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Contrary,
    Unrelated,
    /// Each has words that the other lacks.
    Overlapping,
    Narrower,
    Wider,
    Same,
}

/// Splits `addToCart`, `add-to-cart` and `Add to cart` alike.
pub fn split(text: &str) -> Vec<String> {
    let words = pattern!(r"\p{Lu}?\p{Ll}+|\p{Lu}+|\p{L}+|\p{N}+").find_iter(text);
    words.take(64).map(|word| word.as_str().to_lowercase()).collect()
}

impl Words {
    pub fn of(text: &str) -> Words {
        let split = split(text);
        let mut words = Words { letters: split.concat(), ..Words::default() };
        let mut rest = split.as_slice();
        while let [word, ..] = rest {
            let phrase = |length: usize| Some((length, *SENSES.get(rest.get(..length)?.join(" ").as_str())?));
            let (length, sense) =
                (1..=3).rev().find_map(phrase).map_or((1, None), |(length, sense)| (length, Some(sense)));
            rest = &rest[length..];
            let is_in = |list: &str| list.split(' ').any(|listed| listed == word);
            if let Some((meaning, is_verb)) = sense {
                words.all.insert(meaning.to_owned());
                words.verbs.extend(is_verb.then_some(meaning));
            } else if is_in(TROUBLE) || word.starts_with(char::is_numeric) {
                words.facts.insert(word.clone());
                words.all.insert(word.clone());
            } else if !is_in(FILLER) {
                words
                    .all
                    .insert(word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word).to_owned());
            }
        }
        words
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn compare(&self, offered: &Words) -> Likeness {
        if !self.letters.is_empty() && self.letters == offered.letters && self.facts == offered.facts {
            return Likeness::Same;
        }
        let undoes = |a: &Words, b: &Words| a.all.iter().any(|word| b.all.contains(&format!("un{word}")));
        if self.facts != offered.facts || undoes(self, offered) || undoes(offered, self) {
            return Likeness::Contrary;
        }
        let shared = self.all.iter().filter(|word| offered.has(word)).count();
        match (shared, self.all.len() - shared, offered.all.iter().filter(|word| !self.has(word)).count()) {
            (0, ..) => Likeness::Unrelated,
            (_, 0, 0) => Likeness::Same,
            (_, 0, _) if self.verbs.is_empty() || !offered.does_other_than(self) => Likeness::Wider,
            (_, _, 0) if self.verbs.is_empty() || !offered.verbs.is_empty() => Likeness::Narrower,
            _ => Likeness::Overlapping,
        }
    }

    /// Whether it has a verb that undoes or turns down what `wanted` does, as "Cancel order" does "Place order".
    pub fn does_other_than(&self, wanted: &Words) -> bool {
        const AGAINST: &[&str] = &[
            "logout", "delete", "back", "cancel", "close", "hide", "stop", "decline", "reset", "disable",
            "decrease", "retry",
        ];
        let is_against = |verb: &&&str| AGAINST.iter().any(|first| verb.starts_with(first));
        self.verbs.symmetric_difference(&wanted.verbs).any(|verb| is_against(&verb))
    }

    pub fn has_verb(&self) -> bool {
        !self.verbs.is_empty()
    }

    /// Whether each of its words is in one of `others`.
    pub fn is_covered_by(&self, others: &[Words]) -> bool {
        self.all.iter().all(|word| others.iter().any(|other| other.has(word)))
    }

    fn has(&self, word: &str) -> bool {
        self.all.contains(word) || self.all.iter().any(|own| is_respelling(own, word))
    }
}

/// One letter more or less inside a long word, as in `colour` and `color`, or `adress` put right.
fn is_respelling(a: &str, b: &str) -> bool {
    let (short, long) =
        if a.len() < b.len() { (a.as_bytes(), b.as_bytes()) } else { (b.as_bytes(), a.as_bytes()) };
    let same = short.iter().zip(long).take_while(|(a, b)| a == b).count();
    short.len() >= 5 && long.len() == short.len() + 1 && same >= 2 && short[same..] == long[same + 1..]
}

#[cfg(test)]
mod tests {
    use super::Likeness::*;
    use super::*;

    #[test]
    fn labels_are_compared_by_what_they_say() {
        for (wanted, offered, likeness) in [
            ("Sign in", "Log in", Same),
            ("addToCartBtn", "Add to basket", Same),
            ("Save changes", "Save", Same),
            ("Favourite colour", "Favorite color", Same),
            ("Checkout", "Proceed to checkout", Wider),
            ("Apply coupon", "Apply", Narrower),
            ("Delete account", "Account", Overlapping),
            ("Add to cart", "Add to wishlist", Overlapping),
            ("Sign in", "Sign out", Unrelated),
            ("Subscribe", "Unsubscribe", Contrary),
            ("Order placed", "Order not placed", Contrary),
            ("Total: $10", "Total: $12", Contrary),
            ("Total: 1.50", "Total: 15.0", Contrary),
            ("", "", Unrelated),
        ] {
            assert_eq!(Words::of(wanted).compare(&Words::of(offered)), likeness, "{wanted} / {offered}");
        }
    }
}
