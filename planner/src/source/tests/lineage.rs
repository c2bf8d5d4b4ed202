//! Which columns SQL derives from a target.

use super::*;

#[tokio::test]
async fn a_target_is_followed_through_sql() {
    let folder = Folder::with(&[("lines.csv", "item,week,quantity,price\n1,1,2,1.5\n")]);
    let job = "Lines.path = 'lines.csv'
        Items = { by = 'Lines', key = ['item'] }
        Week = { by = 'Lines', key = ['week'], extend = { steps = 2 } }
        Sales = { cross = ['Items', 'Week'], fill = { units = 0 }, sql = '''
            select item, week, sum(quantity) as units, avg(price) as price from Lines where quantity > 0 group by 1, 2''' }
        Lags.sql = '''select week % 52 as woy, lag(units) over (order by week) as before, price * 2 as twice,
            (select max(units) from Sales) as peak, case when units > 0 then 1 else 0 end as sold from Sales'''
        Stats.sql = '''with Sold as (select * from Sales where units > 0)
            select item, min(week) as launch from Sold group by item'''
        Raw.sql = 'select 0 as total, 1 as one union all select sum(quantity), 1 from Lines'
        Alias.sql = 'select units from (select price as units from Lines) as Sales'";
    let sources = folder.open(job).await.unwrap();
    let derived = |name: &str| sources.derived_from(name.split_once('.').unwrap(), ("SALES", "Units"));
    for name in ["Sales.units", "Lags.before", "Lags.peak", "Lags.sold", "Stats.launch", "Raw.total", "Lines.quantity"]
    {
        assert!(derived(name), "{name}");
    }
    for name in ["Sales.price", "Week.week", "Lags.woy", "Lags.twice", "Stats.item", "Raw.one", "Alias.units"] {
        assert!(!derived(name), "{name}");
    }
}
