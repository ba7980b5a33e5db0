use super::*;

const PARTITION: Partition = Partition { topic: 0, index: 0 };

/// The checks that object, when two owed records that are due at 10 meet with `facts`.
fn objections(prepare: impl FnOnce(&mut Ledger), facts: &[Fact<'_>]) -> Vec<&'static str> {
    let mut audit = Audit::new(2);
    for offset in 0..2 {
        let number = audit.ledger.add(0, 10, true);
        audit.ledger.set_fate(number, Fate::Owed);
        let (line, rank, partition) = (0, (offset as u64, 0), PARTITION);
        audit.observe(0, Fact::Placed(number, Place { line, rank }));
        audit.observe(
            0,
            Fact::Logged {
                number,
                partition,
                offset,
            },
        );
    }
    prepare(&mut audit.ledger);
    facts.iter().for_each(|&fact| audit.observe(0, fact));
    let failed = audit.verdicts().into_iter().filter(|v| v.violations > 0);
    failed.map(|verdict| verdict.check).collect()
}

fn handed_over(clock_us: u64, retry_at_us: u64) -> Fact<'static> {
    Fact::HandedOver {
        number: 0,
        clock_us,
        retry_at_us,
    }
}

fn committing(offset: i64) -> Fact<'static> {
    Fact::Committing {
        partition: PARTITION,
        offset,
        end: 2,
    }
}

#[test]
fn a_clean_run_meets_no_objection() {
    let (first, second) = (Fact::Delivered(0), Fact::Delivered(1));
    let facts = [
        handed_over(10, 0),
        first,
        first,
        second,
        committing(2),
        Fact::Ended(&[].into()),
    ];
    assert_eq!(objections(|ledger| ledger.excuse([0]), &facts), [""; 0]);
}

#[test]
fn each_broken_promise_is_caught_by_its_own_check_alone() {
    let (first, second) = (Fact::Delivered(0), Fact::Delivered(1));
    let over = Fact::Buffered {
        what: "bytes",
        size: 2,
        bound: 1,
    };
    let cases: [(&[Fact<'_>], &str); 10] = [
        (&[handed_over(9, 0)], "never early"),
        (&[handed_over(11, 12)], "never early"),
        (&[Fact::Recovered(&[1].into())], "nothing confirmed is lost"),
        (&[second], "order holds"),
        (&[first, first], "duplicates only where allowed"),
        (&[first, committing(2)], "commits are valid and handled"),
        (&[committing(-1001)], "commits are valid and handled"),
        (&[over], "buffers stay within bounds"),
        (
            &[first, Fact::Ended(&[1].into())],
            "all is delivered once faults stop",
        ),
        (&[Fact::Failed("panicked")], "no panic or unexplained error"),
    ];
    for (facts, check) in cases {
        assert_eq!(objections(|_| {}, facts), [check]);
    }
    let cancel = |ledger: &mut Ledger| ledger.set_fate(0, Fate::Cancelled);
    assert_eq!(
        objections(cancel, &[first]),
        ["nothing cancelled is delivered"]
    );
}
