//! Hard limits, as accounts that each new node draws on.

/// What one node counts against each limit, as pairs of account and amount.
pub type Charges = Vec<(usize, i64)>;

/// What is left in each account. It may start out negative, as lowering a limit deletes nothing.
#[derive(Clone, Debug, Default)]
pub struct Ledger(Vec<i64>);

impl Ledger {
    pub fn open(&mut self, balance: i64) -> usize {
        self.0.push(balance);
        self.0.len() - 1
    }

    /// The same accounts, each with so much in it that no plan runs out.
    pub fn unlimited(&self) -> Self {
        Self(vec![i64::MAX / 2; self.0.len()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn balances(&self) -> &[i64] {
        &self.0
    }

    pub fn affords(&self, charges: &Charges) -> bool {
        self.overdrawn(charges, &Charges::new()).is_none()
    }

    /// The first account that cannot pay `charges`, once `refund` is back in it.
    pub fn overdrawn(&self, charges: &Charges, refund: &Charges) -> Option<usize> {
        let overdraws =
            |(account, amount): &&(usize, i64)| amount - charged(refund, *account) > self.0[*account].max(0);
        charges.iter().find(overdraws).map(|(account, _)| *account)
    }

    pub fn pay(&mut self, charges: &Charges) {
        charges.iter().for_each(|(account, amount)| self.0[*account] -= amount);
    }

    pub fn refund(&mut self, charges: &Charges) {
        charges.iter().for_each(|(account, amount)| self.0[*account] += amount);
    }
}

/// What `charges` take beyond `paid`.
pub fn excess(charges: &Charges, paid: &Charges) -> impl Iterator<Item = (usize, i64)> {
    charges.iter().map(|(account, amount)| (*account, amount - charged(paid, *account))).filter(|(_, more)| *more > 0)
}

/// Lowers each of `least` to what `charges` take from the same account.
pub fn keep_least(least: &mut Charges, charges: &Charges) {
    least.iter_mut().for_each(|(account, amount)| *amount = charged(charges, *account).min(*amount));
}

fn charged(charges: &Charges, account: usize) -> i64 {
    charges.iter().filter(|(other, _)| *other == account).map(|(_, amount)| amount).sum()
}
